package decode

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// protoMessage says which fields of a message are wanted. It spares each message the look-ups in the descriptors.
type protoMessage struct {
	protoreflect.MessageDescriptor
	form   protoForm
	fields []*protoField
}

// protoForm is how a message is written in JSON.
type protoForm int

const (
	asObject protoForm = iota
	asTime
	// asScalar is for a wrapper, and asLibrary for the other types that come with Protobuf.
	asScalar
	asLibrary
)

type protoField struct {
	protoreflect.FieldDescriptor
	number protowire.Number
	kind   protoreflect.Kind
	wire   protowire.Type
	// label is the name as `"name":`.
	label []byte
	// nullable says that an unset value is not the type's zero.
	nullable, isList, isMap bool
	// rivals are the other fields of its oneof.
	rivals  []protowire.Number
	message *protoMessage
}

// protoPlanner has the plans of the messages that are wanted whole, which may contain themselves.
type protoPlanner map[protoreflect.FullName]*protoMessage

// some plans the fields along dotted paths.
func (p protoPlanner) some(message protoreflect.MessageDescriptor, paths []string) *protoMessage {
	m := &protoMessage{MessageDescriptor: message}
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		var inner []string
		for _, path := range paths {
			if first, rest, _ := strings.Cut(path, "."); first == string(field.Name()) {
				inner = append(inner, rest)
			}
		}
		if len(inner) > 0 {
			m.fields = append(m.fields, p.field(field, inner...))
		}
	}
	return m
}

func (p protoPlanner) whole(message protoreflect.MessageDescriptor) *protoMessage {
	if known := p[message.FullName()]; known != nil {
		return known
	}
	m := &protoMessage{MessageDescriptor: message}
	p[message.FullName()] = m
	switch {
	case message.FullName() == "google.protobuf.Timestamp":
		m.form = asTime
	case definition.IsProtoWrapper(message):
		m.form = asScalar
	case message.FullName().Parent() == "google.protobuf":
		m.form = asLibrary
		return m
	}
	for i := range message.Fields().Len() {
		m.fields = append(m.fields, p.field(message.Fields().Get(i), ""))
	}
	return m
}

// field takes the paths that go on inside it. An empty one wants all of it.
func (p protoPlanner) field(field protoreflect.FieldDescriptor, paths ...string) *protoField {
	f := &protoField{
		FieldDescriptor: field, number: field.Number(), kind: field.Kind(), wire: wireTypes[field.Kind()],
		label: append(appendQuoted(nil, string(field.Name())), ':'), nullable: field.HasPresence(), isList: field.IsList(), isMap: field.IsMap(),
	}
	if oneof := field.ContainingOneof(); oneof != nil {
		for i := range oneof.Fields().Len() {
			if number := oneof.Fields().Get(i).Number(); number != f.number {
				f.rivals = append(f.rivals, number)
			}
		}
	}
	switch inner := field.Message(); {
	case inner == nil:
	case f.isList, f.isMap, slices.Contains(paths, ""), definition.IsProtoDynamic(inner):
		f.message = p.whole(inner)
	default:
		f.message = p.some(inner, paths)
	}
	return f
}

// wireTypes leaves out the kinds that are varints, whose type is zero.
var wireTypes = map[protoreflect.Kind]protowire.Type{
	protoreflect.Fixed32Kind: protowire.Fixed32Type, protoreflect.Sfixed32Kind: protowire.Fixed32Type, protoreflect.FloatKind: protowire.Fixed32Type,
	protoreflect.Fixed64Kind: protowire.Fixed64Type, protoreflect.Sfixed64Kind: protowire.Fixed64Type, protoreflect.DoubleKind: protowire.Fixed64Type,
	protoreflect.StringKind: protowire.BytesType, protoreflect.BytesKind: protowire.BytesType, protoreflect.MessageKind: protowire.BytesType,
	protoreflect.GroupKind: protowire.StartGroupType,
}
