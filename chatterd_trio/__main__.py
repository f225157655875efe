from .cli.commands.main import main

raise SystemExit(main())
