//! Instructions, skills, todos, plans, goals and guards.
