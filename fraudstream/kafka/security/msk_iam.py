"""Signs a token for Amazon MSK with the AWS credentials that the AWS SDK finds."""

import os
import re

from aws_msk_iam_sasl_signer import MSKAuthTokenProvider as signer
from botocore.exceptions import BotoCoreError, ClientError

from fraudstream.kafka.security.connection import (
    IamLogin,
    Secret,
    Token,
    TokenError,
    hide_debug_log,
)

REGION_IN_HOST = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com")

# These log the signature, and the answers that hold temporary credentials.
hide_debug_log("botocore.auth", "botocore.endpoint", "botocore.parsers", "botocore.utils")


def sign_token(login: IamLogin, bootstrap: str) -> Token:
    region = region_of(bootstrap)
    try:
        if login.role_arn:
            signed = signer.generate_auth_token_from_role_arn(
                region, login.role_arn, login.session_name or signer.DEFAULT_STS_SESSION_NAME
            )
        elif login.profile:
            signed = signer.generate_auth_token_from_profile(region, login.profile)
        else:
            signed = signer.generate_auth_token(region)
    except (AttributeError, ValueError):  # The signer fails so when it has no credentials.
        problem = "no AWS credentials were found"
    except ClientError as error:
        problem = f"AWS gave no credentials ({error.response.get('Error', {}).get('Code')})"
    except BotoCoreError as error:
        problem = f"the AWS credentials cannot be loaded ({type(error).__name__})"
    else:
        token, expires_at_ms = signed
        return Token(Secret(token), expires_at_ms / 1000)
    raise TokenError(f"{problem}: check the AWS profile, the role or the AWS_* variables")


def region_of(bootstrap: str) -> str:
    """The region in the brokers' host names, or else the one in the environment.

    >>> region_of("b-1.payments.abc123.c2.kafka.eu-west-1.amazonaws.com:9098")
    'eu-west-1'
    """
    if named := REGION_IN_HOST.search(bootstrap):
        return named[1]
    if region := os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION"):
        return region
    raise TokenError("the brokers' host names do not tell their AWS region: set AWS_REGION")
