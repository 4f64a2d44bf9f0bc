from loopwarden.cli.main import app

app(prog_name="loopwarden")
