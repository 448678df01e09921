from sarjax.cli.main import main

raise SystemExit(main())
