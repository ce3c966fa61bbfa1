"""The host names that bqkeep may call. A job that needs another adds it here."""

BUCKET, REGION = "my-bucket", "eu-west-1"

BIGQUERY = "bigquery.googleapis.com"
STORAGE_READ = "bigquerystorage.googleapis.com"
OAUTH = "oauth2.googleapis.com"
# By the first word of a sandbox method's name. Every other REST method is BigQuery's.
GOOGLE_REST = {
    "oauth": OAUTH,
    "sts": "sts.googleapis.com",
    "iamcredentials": "iamcredentials.googleapis.com",
    "resourcemanager": "cloudresourcemanager.googleapis.com",
}
# Where a client with a certificate goes instead, and the usual host of each.
MUTUAL = {host.replace(".", ".mtls.", 1): host for host in (BIGQUERY, STORAGE_READ, *GOOGLE_REST.values())}

S3 = f"{BUCKET}.s3.{REGION}.amazonaws.com"
SECRETS_MANAGER = f"secretsmanager.{REGION}.amazonaws.com"
GLUE = f"glue.{REGION}.amazonaws.com"
S3_IN_OREGON = f"{BUCKET}.s3.us-west-2.amazonaws.com"
AWS = [S3, SECRETS_MANAGER, GLUE]

SLACK = "hooks.slack.com"

KNOWN = [BIGQUERY, STORAGE_READ, *GOOGLE_REST.values(), *MUTUAL, *AWS, S3_IN_OREGON, SLACK]


def host_of(method):
    """Where Google serves a sandbox method such as `tables.get`."""
    service = method.partition(".")[0]
    return STORAGE_READ if service == "storage" else GOOGLE_REST.get(service, BIGQUERY)
