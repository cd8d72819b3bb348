# Dynamic config for a Temporal of your own. Belay works without it, only more slowly.

# The defaults ration polls and timers, which costs each step 50 ms and each retry a second.
history.transferProcessorMaxPollRPS: [{value: 10000}]
history.timerProcessorMaxPollRPS: [{value: 10000}]
history.timerProcessorMaxTimeShift: [{value: 10ms}]
# Raise these once a queue takes over some hundred steps a second.
matching.numTaskqueueReadPartitions: [{value: 1}]
matching.numTaskqueueWritePartitions: [{value: 1}]
