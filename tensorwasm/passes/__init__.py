"""The passes that take lowered IR to what the emitter can write, in the order that they run."""

from .addresses import add_slow_paths
from .atomics import lower_atomics
from .casts import select_guarded_casts
from .collectives import check_whole_warps, lower_collectives
from .counted_loops import make_loops_counted
from .dispatch import dispatch_indirect_calls
from .entries import make_entries
from .fragments import lower_fragments
from .globals import lower_globals, privatise_globals
from .grouping import group_checks
from .handles import resolve_handles
from .inline import inline_calls
from .manual import resolve_manual_queries
from .nans import mend_nans
from .offloading import prepare_for_offloading
from .parallel import parallelise_loops
from .parallel.extremes import simplify_extremes
from .polling import add_polls
from .predicates import combine_conditions
from .products import lower_products
from .proofs import prove_launches
from .recursion import remove_recursion
from .resumable import make_resumable
from .scalars import split_vectors
from .shared import place_shared_areas
from .simplify import simplify_all
from .spaces import trace_spaces
from .stack import find_stack_pointer, size_stacks
from .storage import lower_storage
from .termination import classify_loops
from .thread_storage import set_up_threads

PASSES = (
    # Find the whole program, and the ways to run it.
    dispatch_indirect_calls,
    simplify_extremes,
    find_stack_pointer,
    make_entries,
    size_stacks,
    inline_calls,
    simplify_all,
    combine_conditions,
    select_guarded_casts,
    split_vectors,
    # Work out where things live.
    privatise_globals,
    place_shared_areas,
    resolve_manual_queries,
    resolve_handles,
    trace_spaces,
    classify_loops,
    prove_launches,
    mend_nans,
    parallelise_loops,
    prepare_for_offloading,
    # Replace what PTX has no instruction for.
    lower_products,
    lower_collectives,
    lower_fragments,
    lower_atomics,
    lower_globals,
    lower_storage,
    make_loops_counted,
    add_polls,
    check_whole_warps,
    # Reshape control flow: no recursion, and serial code that can stop for the host.
    remove_recursion,
    make_resumable,
    set_up_threads,
    group_checks,
    add_slow_paths,
    simplify_all,
)
