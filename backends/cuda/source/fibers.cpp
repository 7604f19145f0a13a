// Runs a launch on one CPU thread. Every CUDA thread has a fiber, and the blocks run in interleaved waves.
#include "fibers.h"

#include <stdlib.h>
#include <string.h>

#if defined(__x86_64__) && defined(__ELF__) && !defined(PORTABLE_FIBERS)
// swapcontext makes a system call, and costs fifty times as much as this.
typedef void* Context;
extern "C" __attribute__((visibility("hidden"))) void switch_context(Context* from, Context* to);
asm(R"(
    .pushsection .text
switch_context:
    push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov (%rsi), %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx
    pop %rax
    jmp *%rax
    .popsection
)");

static void make_context(Context* context, char* stack, size_t size, void (*start)()) {
    void** top = (void**)(stack + size);
    top[-2] = (void*)start;
    *context = top - 8;
}
#else
#include <ucontext.h>
typedef ucontext_t Context;

static void switch_context(Context* from, Context* to) { swapcontext(from, to); }

static void make_context(Context* context, char* stack, size_t size, void (*start)()) {
    getcontext(context);
    context->uc_stack.ss_sp = stack;
    context->uc_stack.ss_size = size;
    makecontext(context, start, 0);
}
#endif

FiberPlace fiber_place;

namespace {
constexpr int WAVE = 3, MOST_THREADS = 1024;
constexpr size_t STACK = (64 << 10) + 192;  // Not a power of two, or all the stacks would share their cache sets.

enum State : char { READY, WAITING, DONE };
struct Fiber {
    Context context;
    Fiber* next_idle;
};
struct Block {
    alignas(16) char shared[MOST_SHARED];
    Fiber* fibers[MOST_THREADS];  // null for a thread that has not started
    State states[MOST_THREADS];
    int waiting, done;
    bool is_poisoned;
} wave[WAVE];

Context scheduler;
Fiber* idle;
void (*kernel)(const void*);
const void* job;
unsigned long long shuffle;

// A sweep gives each ready thread of a block one turn.
struct Sweep {
    Block* block;
    int thread, step, end;
} sweep;

void serve();

Fiber* idle_fiber() {
    Fiber* fiber = idle;
    if (fiber) {
        idle = fiber->next_idle;
    } else {
        fiber = (Fiber*)malloc(sizeof(Fiber));
        make_context(&fiber->context, (char*)malloc(STACK), STACK, serve);
    }
    return fiber;
}

// Moves the sweep on to its next thread, and gives where to go: that thread's fiber, or at the end the scheduler.
inline Context* next_turn() {
    Block& block = *sweep.block;
    for (int thread = sweep.thread + sweep.step; thread != sweep.end; thread += sweep.step) {
        if (block.states[thread] != READY) continue;
        fiber_place.thread.x = sweep.thread = thread;
        if (!block.fibers[thread]) block.fibers[thread] = idle_fiber();
        return &block.fibers[thread]->context;
    }
    return &scheduler;
}

inline void pause() {
    Context* own = &sweep.block->fibers[sweep.thread]->context;
    switch_context(own, next_turn());
}

// A thread that ends leaves its fiber to the next one that starts, so a kernel that never waits needs no switch.
void serve() {
    for (;;) {
        kernel(job);
        Block& block = *sweep.block;
        Fiber* own = block.fibers[sweep.thread];
        block.states[sweep.thread] = DONE;
        block.done++;
        own->next_idle = idle;
        idle = own;
        Context* next = next_turn();
        if (next != &own->context) switch_context(&own->context, next);
    }
}

// Threads and blocks take turns in both directions, since either one alone hides half of the missing barriers.
bool coin() {
    shuffle = shuffle * 6364136223846793005 + 1442695040888963407;
    return shuffle >> 63;
}

// Runs the blocks from `first` on together. False if one of them can never pass a barrier.
bool run_wave(int first, int count, int threads) {
    for (Block* block = wave; block < wave + count; block++) {
        memset(block->fibers, 0, threads * sizeof(Fiber*));
        memset(block->states, READY, threads);
        block->waiting = block->done = 0;
        block->is_poisoned = false;
    }
    for (int left = count; left;) {
        bool backwards = coin();
        for (int turn = 0; turn < count; turn++) {
            int at = backwards ? count - 1 - turn : turn;
            Block& block = wave[at];
            if (block.done == threads) continue;
            fiber_place.block.x = first + at;
            fiber_place.shared = block.shared;
            sweep = coin() ? Sweep{&block, threads, -1, -1} : Sweep{&block, -1, 1, threads};
            switch_context(&scheduler, next_turn());  // Some thread is ready, or the barrier would have opened.
            left -= block.done == threads;
            if (block.waiting && block.done) return false;
            if (block.waiting == threads) {
                memset(block.states, READY, threads);
                block.waiting = 0;
            }
        }
    }
    return true;
}
}  // namespace

void fiber_yield() { pause(); }

void fiber_barrier() {
    sweep.block->states[sweep.thread] = WAITING;
    sweep.block->waiting++;
    pause();
}

char* fiber_shared() {
    Block& block = *sweep.block;
    if (!block.is_poisoned) memset(block.shared, 0xA5, MOST_SHARED);
    block.is_poisoned = true;
    return block.shared;
}

// Null, or what went wrong.
extern "C" const char* fiber_launch(void (*function)(const void*), int count, int threads, const void* parameters) {
    if (count < 1 || threads < 1 || threads > MOST_THREADS) return "invalid launch configuration";
    kernel = function;
    job = parameters;
    fiber_place.blocks.x = count;
    int waves = (count - 1) / WAVE + 1;
    bool backwards = coin();
    for (int turn = 0; turn < waves; turn++) {
        int first = WAVE * (backwards ? waves - 1 - turn : turn);
        if (!run_wave(first, count - first < WAVE ? count - first : WAVE, threads)) {
            return "some threads of a block ended while others were at a barrier";
        }
    }
    return nullptr;
}
