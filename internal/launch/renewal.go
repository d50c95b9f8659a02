package launch

// passRenewals gives the keeper the claim's new file whenever the old one was deleted.
func passRenewals(lease Lease, job Job) (stop func()) {
	ended := make(chan struct{})
	go func() {
		for {
			select {
			case file := <-lease.Renewed():
				_ = job.Hold(file) // the launcher still holds it
			case <-ended:
				return
			}
		}
	}()
	return func() { ended <- struct{}{} }
}
