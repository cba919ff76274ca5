from fmx.cli.main import main

main()
