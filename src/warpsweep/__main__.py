from warpsweep.cli.main import main

raise SystemExit(main())
