package factory

// CheckNoSets returns an error, with the reason why, at the first stage in a config's list that
// reads a set.
func CheckNoSets(list []Node, why string) error {
	for _, node := range list {
		common, err := commonArgsOf(node)
		if err != nil {
			return err
		}
		switch kind := common.Stage; {
		case kind == "following", kind == "in_set", kind == "not_in_set", kind == "block" && node.Has("set"):
			return node.Errorf("the stage %s reads a set, but %s", kind, why)
		}
	}
	return nil
}
