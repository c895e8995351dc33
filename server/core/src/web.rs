//! The `web_search` seam.
