package ledger

// SignCancel tells a job's launcher who, as root, is about to cancel it. A full disk must not
// prevent the cancel, so there is no error.
func (l *Ledger) SignCancel(id, who string) (withdraw func()) {
	name := cancelPrefix + id
	_ = l.in(func(d dir) error { return d.create(name, []byte(who), recordMode) })
	return func() { _ = l.in(func(d dir) error { d.remove(name); return nil }) }
}

// Canceller returns who has just signed for a job, or "". Only root's word counts.
func (l *Ledger) Canceller(id string) (who string) {
	_ = l.in(func(d dir) error {
		f, err := d.openRegular(cancelPrefix + id)
		if err != nil {
			return err
		}
		defer f.close()
		if f.Uid == 0 && f.Nlink == 1 && !othersMayWrite(f.Stat_t) && age(f.Stat_t) <= Lingering {
			who = boundedText(string(f.read(4 * maxText)))
		}
		return nil
	})
	return who
}
