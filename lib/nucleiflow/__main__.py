from nucleiflow.cli import main

main(prog_name="nucleiflow")
