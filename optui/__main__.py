from optui.cli.main import main

main(prog_name="optui")
