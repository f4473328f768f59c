"""Commands: parse arguments, call a flow, print. Heavy imports wait until a command needs them."""
