"""The web server, which serves the files in `page/` and the JSON that they ask for."""
