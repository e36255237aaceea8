"""DVC's entry points. Each stage has a module whose `run` reads params and writes outputs."""
