package config

// Given reports whether a key, such as input.bits, was written in the file or in a setting.
func (c *Config) Given(keyPath string) bool {
	_, given := c.origins[keyPath]
	return given
}
