"""`--schema-registry`"""

import click


def check_url(context: click.Context, parameter: click.Parameter, url: str | None) -> str | None:
    if url is not None:
        from fraudstream.kafka.security.registry import split_urls

        split_urls(url, "--schema-registry")
    return url


schema_registry_option = click.option(
    "--schema-registry",
    metavar="URL",
    envvar="FRAUDSTREAM_SCHEMA_REGISTRY",
    show_envvar=True,
    callback=check_url,
    help="The Schema Registry.  [default: schema.registry.url of --kafka-config]",
)
