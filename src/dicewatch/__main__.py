from dicewatch.cli.main import main

raise SystemExit(main())
