package trees

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A newer trainer may save something that changes scores under a key of its own, as when
// XGBoost moved the weights of dart. So a model may hold only the keys in this file. Each
// is either read, or known to have no part in a prediction.

// A keySet is the keys that a part of a model may have, each with the set for the objects
// under it. Under a nil set anything is allowed.
type keySet map[string]keySet

// keys returns a set of the space-separated names, whose values are not looked into.
func keys(names string) keySet {
	set := keySet{}
	for name := range strings.FieldsSeq(names) {
		set[name] = nil
	}
	return set
}

// with adds a key whose value is an object, or a list of objects.
func (s keySet) with(name string, inner keySet) keySet {
	s[name] = inner
	return s
}

// The keys of a LightGBM model's header, and of its trees. The parameters that follow the
// trees only record how they were trained, and may have any names.
const (
	lgbHeaderKeys = `tree version num_class num_tree_per_iteration label_index max_feature_idx objective
		average_output feature_names monotone_constraints feature_infos tree_sizes`
	lgbTreeKeys = `Tree num_leaves num_cat split_feature split_gain threshold decision_type left_child right_child
		leaf_value leaf_weight leaf_count internal_value internal_weight internal_count cat_boundaries cat_threshold
		is_linear shrinkage`
)

func xgbFileKeys() keySet {
	model := keys("trees tree_info iteration_indptr weight_drop").
		with("gbtree_model_param", keys("num_trees num_parallel_tree")).
		with("cats", keys("feature_segments sorted_idx").with("enc", keys("offsets values type")))
	booster := keys("name weight_drop").
		with("model", model).
		with("gbtree", keys("name").with("model", model))
	objective := keys("name ti+ tj-").
		with("aft_loss_param", keys("aft_loss_distribution aft_loss_distribution_scale")).
		with("expectile_loss_param", keys("expectile_alpha")).
		with("lambdarank_param", keys(`lambdarank_bias_norm lambdarank_normalization lambdarank_num_pair_per_sample
			lambdarank_pair_method lambdarank_score_normalization lambdarank_unbiased ndcg_exp_gain`)).
		with("poisson_regression_param", keys("max_delta_step")).
		with("pseudo_huber_param", keys("huber_slope")).
		with("quantile_loss_param", keys("quantile_alpha")).
		with("reg_loss_param", keys("scale_pos_weight")).
		with("tweedie_regression_param", keys("tweedie_variance_power"))
	// The attributes are the user's own notes, under any names.
	learner := keys("attributes feature_names feature_types").
		with("gradient_booster", booster).
		with("learner_model_param", keys("base_score boost_from_average num_class num_feature num_target")).
		with("objective", objective)
	return keys("version").with("learner", learner)
}

func xgbTreeKeys() keySet {
	return keys(`id parents left_children right_children split_indices split_conditions split_type default_left
		categories categories_nodes categories_segments categories_sizes base_weights loss_changes sum_hessian`).
		with("tree_param", keys("num_deleted num_feature num_nodes size_leaf_vector"))
}

// check refuses the first key of a JSON value that is not in the set. The path is that of value,
// and is empty or ends in a dot.
func (s keySet) check(value json.RawMessage, path string) error {
	var objects []map[string]json.RawMessage
	if value[0] != '[' {
		value = slices.Concat([]byte("["), value, []byte("]"))
	}
	if err := json.Unmarshal(value, &objects); err != nil {
		return fmt.Errorf("%s is damaged: %w", strings.TrimSuffix(path, "."), err)
	}
	for _, object := range objects {
		for _, name := range slices.Sorted(maps.Keys(object)) {
			inner, known := s[name]
			if !known {
				return unknownKey(path + name)
			}
			if inner == nil {
				continue
			}
			if err := inner.check(object[name], path+name+"."); err != nil {
				return err
			}
		}
	}
	return nil
}
