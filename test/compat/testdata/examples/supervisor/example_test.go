package supervisor_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/gpurun/gpurun/supervisor"
)

// A program's main begins in the same way.
func TestMain(m *testing.M) {
	if supervisor.RunKeeper() {
		return
	}
	os.Exit(m.Run())
}

func Example() {
	path, err := supervisor.LookPath("sh")
	if err != nil {
		panic(err)
	}
	job, err := supervisor.New()
	if err != nil {
		panic(err)
	}
	defer job.Close()

	err = job.Start(supervisor.Command{Path: path, Args: []string{"sh", "-c", "sleep 60 & exit 3"}, Env: os.Environ(), Grace: time.Second})
	if err != nil {
		panic(err)
	}
	result := job.Wait()
	fmt.Println("status", result.Status.ExitStatus())
	fmt.Println(len(result.Leftovers), "ended,", len(result.Survivors), "left")
	// Output:
	// status 3
	// 1 ended, 0 left
}
