from wmt17_plugin.cli.main import main

main()
