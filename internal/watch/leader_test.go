package watch_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing/object"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/internal/feed"
	"github.com/llmkube/llmkube/internal/manifest"
	"github.com/llmkube/llmkube/internal/testcluster"
	"github.com/llmkube/llmkube/internal/testseeds"
	"github.com/llmkube/llmkube/internal/watch"
)

// commit saves a file, in a folder that it makes a repository.
func (w *world) commit(name, content string) {
	repository, err := git.PlainOpen(w.dir)
	if err != nil {
		repository, err = git.PlainInit(w.dir, false)
	}
	must(w.T, err)
	w.save(name, content)
	tree, err := repository.Worktree()
	must(w.T, err)
	must(w.T, tree.AddWithOptions(&git.AddOptions{All: true}))
	_, err = tree.Commit("edit", &git.CommitOptions{Author: &object.Signature{Name: "test"}, AllowEmptyCommits: true})
	must(w.T, err)
}

// fromGit makes a replica that polls only when the test says so.
func (w *world) fromGit(options *watch.Options) {
	options.Feed = feed.Git(feed.Repository{URL: w.dir, Interval: time.Hour}, manifest.Options{Namespace: w.Name})
	options.Plan.Prune, options.LeaseDuration = true, 4*time.Second
}

// forbidSteppingBack fails the test if a Deployment is deleted, or its context size shrinks.
func (w *world) forbidSteppingBack() {
	watcher, err := client.NewWithWatch(w.Config, client.Options{})
	must(w.T, err)
	fromCache := &client.ListOptions{Namespace: w.Name, Raw: &metav1.ListOptions{ResourceVersion: "0"}}
	events, err := watcher.Watch(w.T.Context(), &appsv1.DeploymentList{}, fromCache)
	must(w.T, err)
	done := make(chan struct{})
	w.T.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		sizes, flag := map[string]int{}, regexp.MustCompile(`--ctx-size (\d+)`)
		for event := range events.ResultChan() {
			deployment, ok := event.Object.(*appsv1.Deployment)
			if !ok {
				continue
			}
			size, _ := strconv.Atoi(flag.FindStringSubmatch(strings.Join(deployment.Spec.Template.Spec.Containers[0].Args, " "))[1])
			if event.Type == apiwatch.Deleted || size < sizes[deployment.Name] {
				w.T.Errorf("%s was %s, from %d to %d", deployment.Name, event.Type, sizes[deployment.Name], size)
			}
			sizes[deployment.Name] = size
		}
		if w.T.Context().Err() == nil || len(sizes) == 0 {
			w.T.Error("the watch of Deployments has not seen the whole test")
		}
	}()
}

// version is a commit's input. Each later one has a larger context and one more service.
func version(number int) string {
	content := pair("chat", fmt.Sprint("contextSize: ", 1000+number))
	for i := range number {
		content += pair(fmt.Sprint("new-", i), "contextSize: 512")
	}
	return content
}

func TestNoChangeOfLeaderUndoesACommit(t *testing.T) {
	for _, seed := range testseeds.First(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			w := withFiles(t, nil)
			w.commit("a.yaml", version(0))
			w.forbidSteppingBack()
			replicas := []*replica{w.start(w.fromGit), w.start(w.fromGit)}
			leader := func() (i int) {
				eventually(t, "one leads", func() bool {
					i = slices.IndexFunc(replicas, (*replica).leads)
					return i >= 0 && !replicas[1-i].leads()
				})
				return i
			}
			for number := 1; number <= 4; number++ {
				for _, r := range replicas {
					r.awaitLog("read the specs")
				}
				// Only the leader sees this commit.
				w.commit("a.yaml", version(number))
				eventually(t, "it is applied", func() bool {
					replicas[leader()].Feed.ReadAgain()
					return strings.Contains(w.arguments("chat"), fmt.Sprint(1000+number)) && w.exists(fmt.Sprint("new-", number-1))
				})
				if random.IntN(2) == 0 {
					w.commit("a.yaml", strings.Replace(version(number), "contextSize", "contextsize", 1))
				}
				i := leader()
				if random.IntN(4) == 0 {
					replicas[i].proxy.Admit(func(request testcluster.Request) bool { return !strings.Contains(request.Path, "/leases") })
					eventually(t, "the other leads", replicas[1-i].leads)
					replicas[i].proxy.Admit(nil)
				} else {
					replicas[i].stop()
					eventually(t, "the other leads", replicas[1-i].leads)
					replicas[i] = w.start(w.fromGit)
				}
				time.Sleep(1500 * time.Millisecond) // Past the delay of a prune.
			}
		})
	}
}

func TestNewLeaderWritesNothingWhileItsSourceIsAway(t *testing.T) {
	w := withFiles(t, nil)
	w.commit("a.yaml", version(0))
	w.forbidSteppingBack()
	first := w.start(w.fromGit)
	w.awaitArgument("chat", "1000")
	second := w.start(w.fromGit)
	second.awaitLog("read the specs")
	w.commit("a.yaml", version(1))
	first.Feed.ReadAgain()
	w.awaitArgument("new-0", "512")
	w.awaitArgument("chat", "1001")

	restore := w.hide(".git")
	first.stop()
	eventually(t, "the second leads", second.leads)
	second.awaitLog("fetching the repository")
	second.wantQuiet()
	restore()
	w.commit("a.yaml", version(2))
	w.awaitArgument("chat", "1002")
}

func TestNewLeaderWaitsForItsCacheOfResources(t *testing.T) {
	w := withResources(t)
	w.CreateAs("user", pair("chat", "contextSize: 512"))
	w.forbidSteppingBack()
	first := w.start()
	w.awaitArgument("chat", "512")
	second := w.start()
	eventually(t, "the second is ready", func() bool { return second.Ready() == nil })

	// Its watch of services breaks and cannot be resumed, while all its other requests pass.
	second.proxy.Admit(func(request testcluster.Request) bool {
		return !request.Watch || !strings.HasSuffix(request.Path, "/inferenceservices")
	})
	second.proxy.EndWatches("/inferenceservices")
	w.PatchAs("user", w.resource("InferenceService", "chat"), "spec: {contextSize: 1024}")
	w.awaitArgument("chat", "1024")
	first.stop()
	eventually(t, "the second leads", second.leads)
	time.Sleep(quiet)
	second.proxy.Admit(nil)
	w.PatchAs("user", w.resource("InferenceService", "chat"), "spec: {contextSize: 2048}")
	w.awaitArgument("chat", "2048")
}

func TestReplicaThatCannotReadTheSourceGivesUpTheLease(t *testing.T) {
	w := withFiles(t, nil)
	w.commit("a.yaml", version(0))
	blind := w.start(w.fromGit, func(options *watch.Options) {
		options.Feed = feed.Git(feed.Repository{URL: t.TempDir(), Interval: time.Hour}, manifest.Options{Namespace: w.Name})
		options.Timing.Answer = 2 * time.Second
	})
	eventually(t, "it leads", blind.leads)
	w.start(w.fromGit)
	w.awaitArgument("chat", "1000")
}
