from urfield.cli.app import main

main()
