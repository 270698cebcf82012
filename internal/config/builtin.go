package config

// BuiltIn reports whether c is what [Load] gives when there is no file.
func (c *Config) BuiltIn() bool { return c.At.File() == builtInName }
