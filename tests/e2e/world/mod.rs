//! Credentials, terminals, language servers and the remote world.
