"""The shell of a report: one HTML file that needs no network and runs no script."""

import jinja2


def render(package: str, template: str, **values: object) -> str:
    """Fill `templates/TEMPLATE` of `package`, which extends `page.html`. Values stay text."""
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(
            [jinja2.PackageLoader(package), jinja2.PackageLoader(__package__)]
        ),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = number
    return environment.get_template(template).render(values)


def number(value: float | None, style: str = ",") -> str:
    """Format a figure; one that is not defined shows as a dash."""
    return "-" if value is None else format(value, style)
