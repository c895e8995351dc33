"""One driver per protocol, all with the interface of `drivers.base.Driver`."""
