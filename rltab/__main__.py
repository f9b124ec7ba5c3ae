from rltab.cli.main import main

raise SystemExit(main())
