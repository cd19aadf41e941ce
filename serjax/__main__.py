from serjax.cli import main

main()
