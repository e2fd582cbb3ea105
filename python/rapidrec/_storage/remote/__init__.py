"""Object stores and HTTP servers. Nothing here is imported until a URL is used."""
