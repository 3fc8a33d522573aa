from forkpoint.cli.main import main

main()
