package ifc

// Reader stands between labelled data and whoever receives it, for the length
// of one call. Whatever builds the reply asks it before including each piece;
// whoever sends the reply first joins Seen into the receiver's label.
// A Reader is not safe for concurrent use.
type Reader struct {
	// Clearance is the highest confidentiality that the receiver may see.
	Clearance Confidentiality

	seen Label
}

// Admit reports whether data labelled l may go to the receiver, and if so
// counts it as seen.
func (r *Reader) Admit(l Label) bool {
	if l.Confidentiality > r.Clearance {
		return false
	}
	r.seen = r.seen.Join(l)
	return true
}

// Seen returns the join of every label admitted so far.
func (r *Reader) Seen() Label { return r.seen }
