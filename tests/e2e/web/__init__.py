"""What the tests of `tracerelay web` share."""
