"""Finding, generating, collecting and converting datasets."""
