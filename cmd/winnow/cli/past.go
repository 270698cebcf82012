package cli

import (
	"errors"
	"math"

	"github.com/spf13/cobra"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest/files"
	"github.com/winnowfeed/winnow/ingest/replay"
)

// pastFlags name the files of the past that replay and tune run on.
type pastFlags struct {
	inputFlags
	itemUpdates, userUpdates, lists string
}

func (f *pastFlags) addTo(cmd *cobra.Command) {
	f.inputFlags.addTo(cmd)
	addGoalFlags(cmd)
	cmd.Flags().StringSliceVar(&f.attributes, "attributes", nil, "columns of the events that requests get as attributes, as in country,device=deviceType")
	cmd.Flags().StringVar(&f.itemUpdates, "item-updates", "", "file of items' vectors or attributes, with the time at which each row was written")
	cmd.Flags().StringVar(&f.userUpdates, "user-updates", "", "the same for users")
	cmd.Flags().StringVar(&f.lists, "lists", "", "file of lists, with the columns time, list, item and score")
}

func (f *pastFlags) paths() []string {
	return append(f.inputFlags.paths(), f.itemUpdates, f.userUpdates, f.lists)
}

// readInto sets the data and the updates of in. The caller closes the data.
func (f *pastFlags) readInto(cmd *cobra.Command, schema featureclient.Schema, in *winnow.ReplayInput) (err error) {
	if err := checkStandardInput(f.paths()); err != nil {
		return err
	}
	updates := files.UpdateInputs{Schema: schema}
	for i, into := range []*files.File{&updates.Items, &updates.Users, &updates.Lists} {
		file, done, err := f.open(cmd, []string{f.itemUpdates, f.userUpdates, f.lists}[i], "")
		if err != nil {
			return err
		}
		defer done()
		*into = file
		into.Separator = "" // A job wrote these files, so they need not be like the events.
	}
	if in.Updates, err = files.LoadUpdates(cmd.Context(), updates); err != nil {
		return err
	}
	in.Data, err = f.read(cmd, schema)
	return err
}

func addGoalFlags(cmd *cobra.Command) {
	cmd.Flags().Float64("min-value", 0, "the least value of an event that makes its item relevant; without it, every event does")
	cmd.Flags().String("labels", "", "the actions that make an item relevant, and their grades, as in click,like=2,rate:4.5=3")
}

func goalOf(cmd *cobra.Command) (goal replay.Goal, err error) {
	if goal.Labels, err = replay.ParseLabels(cmd.Flag("labels").Value.String()); err != nil {
		return goal, err
	}
	least, err := cmd.Flags().GetFloat64("min-value")
	if err != nil || !cmd.Flags().Changed("min-value") {
		return goal, err
	}
	if math.IsNaN(least) {
		return goal, errors.New("--min-value is not a number")
	}
	goal.MinValue = &least
	return goal, nil
}
