//! Composition, the wire, the loop and the front doors.

mod turns;
