"""Runs a call's repeating requests on the device alone, with one launch for each and no wait between them.

steps       says what the host has done for a request, and which later ones that holds for
periods     notices that the requests repeat
chaining    lays a period out as the nodes of a graph
linking     links an entry that serves a request and then runs the serial code on to the next
replayer    records how the host serves requests, and hands a period of them to the device
"""
