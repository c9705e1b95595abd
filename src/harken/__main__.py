from harken.cli.main import run

run()
