from stridewise._cli import main

main()
