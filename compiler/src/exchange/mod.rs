//! Arrays and links.
