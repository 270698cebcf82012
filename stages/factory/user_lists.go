package factory

import "strings"

// UserLists returns the names of the lists that a feed's list stages read for one user alone.
func UserLists(list []Node, user string) (names []string) {
	for _, node := range list {
		var a struct {
			Stage string `yaml:"stage"`
			List  string `yaml:"list"`
		}
		if node.DecodeKnown(&a) == nil && strings.Contains(a.List, "{user}") {
			names = append(names, strings.ReplaceAll(a.List, "{user}", user))
		}
	}
	return names
}
