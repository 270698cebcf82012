package trees

import (
	"fmt"
	"math"
)

// A link turns the sum of the trees into the prediction. The zero link is the identity.
type link struct {
	formula string // for people to read
	apply   func(sum float64) float64
}

func expLink() link { return link{"exp(sum)", math.Exp} }

func sigmoidLink(slope float64) link {
	formula := "sigmoid(sum)"
	if slope != 1 {
		formula = fmt.Sprintf("sigmoid(%v × sum)", slope)
	}
	return link{formula, func(sum float64) float64 { return 1 / (1 + math.Exp(-slope*sum)) }}
}

func softplusLink() link {
	return link{"ln(1 + exp(sum))", func(sum float64) float64 { return math.Log1p(math.Exp(sum)) }}
}

func squareLink() link {
	return link{"sum × abs(sum)", func(sum float64) float64 { return sum * math.Abs(sum) }}
}

func hingeLink() link {
	return link{"1 if sum > 0, else 0", func(sum float64) float64 {
		if sum > 0 {
			return 1
		}
		return 0
	}}
}
