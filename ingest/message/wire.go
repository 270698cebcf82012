package message

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// CheckWire bounds the work of decoding wire as a message of the API, before anything
// is allocated: 8 MiB of empty entries would become four million structs. A repeated
// field of the message itself may have batch entries. It returns the number of entries
// at any depth, and leaves malformed input for the decoder to refuse.
func CheckWire(desc protoreflect.MessageDescriptor, wire []byte, batch int) (values int, err error) {
	entries := map[protowire.Number]int{}
	err = eachField(desc, wire, func(field protoreflect.FieldDescriptor, content []byte) error {
		if field.IsList() {
			n := 1
			if field.Kind() == protoreflect.Fixed64Kind { // ids, which may be packed
				n = max(1, len(content)/8)
			}
			if entries[field.Number()] += n; entries[field.Number()] > batch {
				return invalid("%s is over the limit of %d entries", field.Name(), batch)
			}
		}
		return countValues(field, content, &values)
	})
	return values, err
}

// countValues adds up the entries of lists and maps. No message of the API holds
// itself, so the depth is bounded.
func countValues(field protoreflect.FieldDescriptor, content []byte, values *int) error {
	if field.Cardinality() == protoreflect.Repeated {
		if *values++; *values > maxValues {
			return invalid("the message is over the limit of %d values", maxValues)
		}
	}
	if field.Message() == nil {
		return nil
	}
	return eachField(field.Message(), content, func(field protoreflect.FieldDescriptor, content []byte) error {
		return countValues(field, content, values)
	})
}

// eachField visits the known fields, with the content of those that have a length.
func eachField(desc protoreflect.MessageDescriptor, wire []byte, visit func(protoreflect.FieldDescriptor, []byte) error) error {
	for fields := desc.Fields(); len(wire) > 0; {
		number, typ, n := protowire.ConsumeField(wire)
		if n < 0 {
			return nil
		}
		if field := fields.ByNumber(number); field != nil {
			var content []byte
			if typ == protowire.BytesType {
				_, _, tag := protowire.ConsumeTag(wire)
				content, _ = protowire.ConsumeBytes(wire[tag:])
			}
			if err := visit(field, content); err != nil {
				return err
			}
		}
		wire = wire[n:]
	}
	return nil
}
