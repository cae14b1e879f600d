from ferrule.cli.main import main

main()
