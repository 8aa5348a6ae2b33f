from dubito.cli import main

main()
