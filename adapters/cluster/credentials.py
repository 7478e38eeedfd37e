"""Lists the secrets with which a host reaches its cluster. No attempt may have them."""

import os

from relook.adapters.cluster.settings import ClusterSettings
from relook.adapters.secrets.variables import MIN_VALUE_LENGTH, is_secret_name

# The variables from which obstore reads a secret, by the scheme of the store's URL.
_STORE_VARIABLES = frozendict(
    s3=("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_TOKEN"),
    gs=("GOOGLE_BEARER_TOKEN", "GOOGLE_SERVICE_ACCOUNT_KEY"),
    az=(
        "AZURE_CLIENT_SECRET",
        "AZURE_FABRIC_SESSION_TOKEN",
        "AZURE_STORAGE_ACCESS_KEY",
        "AZURE_STORAGE_ACCOUNT_KEY",
        "AZURE_STORAGE_CLIENT_SECRET",
        "AZURE_STORAGE_MASTER_KEY",
        "AZURE_STORAGE_SAS_KEY",
        "AZURE_STORAGE_SAS_TOKEN",
        "AZURE_STORAGE_TOKEN",
    ),
)


def list_cluster_secrets(settings: ClusterSettings) -> set[str]:
    """Return Temporal's API key and the store's secrets.

    If `store_options` has a secret, the cloud's variables are left for providers, such as Bedrock.
    """
    store_secrets = [value for key, value in settings.store_options.items() if is_secret_name(key)]
    if not store_secrets:
        names = _STORE_VARIABLES.get(settings.store.partition("://")[0], ())
        store_secrets = [os.environ.get(name, "") for name in names]
    values = map(str.strip, [os.environ.get(settings.api_key_env, ""), *store_secrets])
    return {value for value in values if len(value) >= MIN_VALUE_LENGTH}
