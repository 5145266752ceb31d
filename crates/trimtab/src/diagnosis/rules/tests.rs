//! The rules that need ages, or states that are hard to make on a real server.
