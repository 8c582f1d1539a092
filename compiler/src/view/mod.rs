//! Plain data for the page.
