package assignment

// IsStandby reports whether an agent has the environment of Standby, so that its work may be long in coming.
func IsStandby(getenv func(string) string) bool {
	return getenv(envStdin) != "" && getenv(envMaxIterations) == ""
}
