from rltab_deep.cli.main import main

raise SystemExit(main())
